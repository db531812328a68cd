; Frames of two sizes that save the same registers share one prologue.
; REQUIRES: codegen-hooks, riscv32
; RUN: %opt -passes='compiler-opt-share-code' %s -o %t.ll
; RUN: %llc -mattr=+relax %t.ll -o - | %check

declare void @use(ptr, i32, i32)

; CHECK-LABEL: small:
; CHECK: call t0, [[SAVE:compiler_opt.outlined[.0-9]*]]
; CHECK-NEXT: addi sp, sp, -32
define i32 @small(i32 %a, i32 %b) minsize optsize nounwind {
  %buffer = alloca [32 x i8]
  call void @use(ptr %buffer, i32 1, i32 %b)
  %sum = add i32 %a, %b
  ret i32 %sum
}
; CHECK-LABEL: large:
; CHECK: call t0, [[SAVE]]
; CHECK-NEXT: addi sp, sp, -96
define i32 @large(i32 %a, i32 %b) minsize optsize nounwind {
  %buffer = alloca [96 x i8]
  call void @use(ptr %buffer, i32 %a, i32 2)
  %sum = xor i32 %a, %b
  ret i32 %sum
}
