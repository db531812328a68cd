; A run of calls moves to a piece with a frame, unless an exception may pass.
; REQUIRES: codegen-hooks, thumbv6m
; RUN: %opt -passes='compiler-opt-share-code,compiler-opt-share-calls' %s -o %t.ll
; RUN: %llc -relocation-model=static %t.ll -o - | %check

declare void @a()
declare void @b()
declare void @c()
declare void @d()

; CHECK-LABEL: first:
; CHECK: bl compiler_opt.outlined
define i32 @first() minsize optsize nounwind {
  call void @a()
  call void @b()
  call void @c()
  call void @d()
  ret i32 1
}
; CHECK-LABEL: throws:
; CHECK: bl a
define i32 @throws() minsize optsize {
  call void @a()
  call void @b()
  call void @c()
  call void @d()
  ret i32 3
}
define i32 @second() minsize optsize nounwind {
  call void @a()
  call void @b()
  call void @c()
  call void @d()
  ret i32 2
}
; CHECK: compiler_opt.outlined:
; CHECK: push {r7, lr}
; CHECK: bl a
; CHECK: bl d
; CHECK-NEXT: pop {r7, pc}
