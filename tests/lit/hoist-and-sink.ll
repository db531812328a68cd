; A load that both branches start with is made once, before them.
; RUN: %opt -passes='compiler-opt-hoist-and-sink' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

; CHECK: load i32
; CHECK-NEXT: br i1
; CHECK-NOT: load
declare void @one(i32)
declare void @two(i32)
define void @choose(i1 %c, ptr %p) minsize optsize {
  br i1 %c, label %yes, label %no
yes:
  %a = load i32, ptr %p
  call void @one(i32 %a)
  ret void
no:
  %b = load i32, ptr %p
  call void @two(i32 %b)
  ret void
}
