; Each of these steps sets one attribute.
; RUN: %opt -passes='compiler-opt-step<attribute:no-jump-tables=true>,compiler-opt-step<frame-pointer:all>,compiler-opt-step<optsize>' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s
; RUN: %opt -passes='compiler-opt-step<minsize>,compiler-opt-step<frame-pointer:none>' %t.ll -o %t.back.ll
; RUN: %check --check-prefix=BACK < %t.back.ll

; CHECK: = { optsize {{.*}} "frame-pointer"="all" "no-jump-tables"="true" }
; BACK: = { minsize optsize {{.*}} "frame-pointer"="none"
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
