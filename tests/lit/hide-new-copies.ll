; A library must not export a copy that the stock build lacks.
; UNSUPPORTED: wasm32
; RUN: %opt -passes='compiler-opt-keep-copies,compiler-opt-hide-new-copies' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

$large = comdat any
$tiny = comdat any
declare void @other()

; CHECK: define weak_odr void @large(
define linkonce_odr void @large() unnamed_addr noinline minsize optsize comdat {
  call void @other()
  ret void
}
; CHECK: define linkonce_odr hidden void @tiny.llvm.0(
define linkonce_odr void @tiny() unnamed_addr minsize optsize comdat { ret void }

define void @caller() minsize optsize {
  call void @large()
  call void @tiny()
  ret void
}

!llvm.module.flags = !{!0}
!0 = !{i32 8, !"PIC Level", i32 2}
