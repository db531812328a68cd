; A pass of the code generator is left out for the function.
; REQUIRES: codegen-hooks
; RUN: %opt -passes='compiler-opt-step<skip:Loop Strength Reduction>' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc < %t.ll > %t.stepped
; RUN: %opt -passes=verify %s | %llc > %t.plain
; On other targets, this loop gets the same code either way.
; RUN: %if aarch64 || thumbv6m || thumbv7m || riscv32 %{ not diff %t.stepped %t.plain %}

; CHECK: "compiler-opt-skip"="Loop Strength Reduction,"
declare void @put(i32, i32)
define void @spin(i32 %n, i32 %m, ptr %p) minsize optsize {
entry:
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %next, %loop ]
  %place = getelementptr [24 x i8], ptr %p, i32 %i
  %v = load volatile i32, ptr %place
  call void @put(i32 %v, i32 %m)
  %next = add nuw nsw i32 %i, 1
  %more = icmp ne i32 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}
