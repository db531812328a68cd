; Blocks with the same instructions get the same checksum, whatever their numbers.
; REQUIRES: codegen-hooks, x86_64 || thumbv6m || thumbv7m || riscv32 || aarch64
; RUN: %opt %s -o %t.ll \
; RUN:   -passes='compiler-opt-label-blocks,compiler-opt-share-code,compiler-opt-outline-calls'
; RUN: %llc %t.ll -o - | %check

; CHECK-LABEL: first:
; CHECK: compiler_opt.block.[[SUM:[0-9a-f]+]].0:
define i32 @first(ptr %p) minsize optsize nounwind {
  store volatile i32 3, ptr %p
  ret i32 1
}
; CHECK-LABEL: second:
; CHECK: compiler_opt.block.[[SUM]].1:
define i32 @second(ptr %p) minsize optsize nounwind {
  store volatile i32 5, ptr %p
  ret i32 7
}
