; A repeated call moves to one copy, but never out of a named section.
; REQUIRES: x86_64, codegen-hooks
; RUN: %opt -passes='compiler-opt-outline-calls' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o - | %check --check-prefix=ASM

; CHECK: "compiler-opt-outline"
declare void @put(i32, i32, i32, i32)

; ASM-LABEL: a:
; ASM-NOT: $1000
; ASM: callq [[PIECE:[.]Ltmp[0-9]+]]
define i32 @a() minsize optsize nounwind {
  call void @put(i32 1000, i32 2000, i32 3000, i32 4000)
  ret i32 1
}
define i32 @bb() minsize optsize nounwind {
  call void @put(i32 1000, i32 2000, i32 3000, i32 4000)
  ret i32 2
}
define i32 @ccc() minsize optsize nounwind {
  call void @put(i32 1000, i32 2000, i32 3000, i32 4000)
  ret i32 3
}

; A tail call cannot go through a register that the callee must preserve.
; ASM-LABEL: indirect:
; ASM: callq *%rbx
define void @indirect(ptr %f) minsize optsize nounwind {
  call void %f(i32 5000, i32 6000, i32 7000, i32 8000)
  call void %f(i32 5000, i32 6000, i32 7000, i32 8000)
  call void %f(i32 5000, i32 6000, i32 7000, i32 8000)
  store volatile ptr %f, ptr %f
  ret void
}

; ASM-LABEL: placed:
; ASM: $1000
; ASM: callq put
define i32 @placed() minsize optsize nounwind section "ram" {
  call void @put(i32 1000, i32 2000, i32 3000, i32 4000)
  ret i32 6
}

; ASM: [[PIECE]]:
; ASM: $1000
; ASM: jmp put
