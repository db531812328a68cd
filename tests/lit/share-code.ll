; A repeated call moves to one piece, but never out of a named section.
; REQUIRES: codegen-hooks
; REQUIRES: thumbv6m || thumbv7m || riscv32 || riscv64 || aarch64
; RUN: %opt -passes='compiler-opt-share-code' %s -o %t.ll
; RUN: %llc -function-sections -relocation-model=static %t.ll -o %t.s
; RUN: %check < %t.s
; RUN: %check --check-prefix=PIECE < %t.s

@total = global i32 0

; The piece lies just before its callee, and runs on into it.
; PIECE: compiler_opt.outlined:
; PIECE-NOT: {{(b|tail)[[:space:]]}}put
; PIECE: {{^}}put:
define internal void @put(i32 %a, i32 %b, i32 %c, i32 %d) noinline minsize optsize nounwind {
  store volatile i32 %a, ptr @total
  store volatile i32 %d, ptr @total
  ret void
}

; CHECK-LABEL: placed:
; CHECK: {{bl|call}} put
define i32 @placed() minsize optsize nounwind section "ram" {
  call void @put(i32 10, i32 20, i32 30, i32 40)
  ret i32 6
}

; CHECK-LABEL: {{^}}first:
; CHECK-NOT: {{[# ]}}30
; CHECK: {{bl|call}} compiler_opt.outlined
define i32 @first() minsize optsize nounwind {
  call void @put(i32 10, i32 20, i32 30, i32 40)
  ret i32 1
}
; CHECK-LABEL: second:
; CHECK-NOT: {{[# ]}}30
; CHECK: {{bl|call}} compiler_opt.outlined
define i32 @second() minsize optsize nounwind {
  call void @put(i32 10, i32 20, i32 30, i32 40)
  store volatile i32 2, ptr @total
  ret i32 2
}

; Assembly may count on the link register.
; CHECK-LABEL: with_assembly:
; CHECK: {{bl|call}} put
define i32 @with_assembly() minsize optsize nounwind {
  call void asm sideeffect "nop", ""()
  call void @put(i32 10, i32 20, i32 30, i32 40)
  ret i32 3
}
