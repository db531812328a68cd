; A copy that the stock build has must stay. One that it inlines away need not.
; RUN: %opt -passes='compiler-opt-keep-copies' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

$large = comdat any
$tiny = comdat any
declare void @other()

; CHECK: define weak_odr void @large
define linkonce_odr void @large() unnamed_addr noinline minsize optsize comdat {
  call void @other()
  ret void
}
; CHECK: define linkonce_odr void @tiny
define linkonce_odr void @tiny() unnamed_addr minsize optsize comdat { ret void }

define void @caller() minsize optsize {
  call void @large()
  call void @tiny()
  ret void
}
