; A seed gives a branch weights.
; RUN: %opt -passes='compiler-opt-step<layout:6>' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

; CHECK: br i1 {{.*}} !prof
; CHECK: "branch_weights"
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
