; A pass of the code generator is left out for the function.
; REQUIRES: codegen-hooks
; RUN: %opt -passes='compiler-opt-step<skip:machine-sink>' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc < %t.ll > %t.skipped
; RUN: %opt -passes=verify %s | %llc > %t.plain
; RUN: not diff %t.skipped %t.plain

; CHECK: "compiler-opt-skip"="machine-sink,"
define i32 @late(i32 %x, i32 %y, i1 %c) minsize optsize {
  %a = xor i32 %x, %y
  %b = shl i32 %a, %y
  br i1 %c, label %yes, label %no
yes:
  store volatile i32 %b, ptr null
  br label %no
no:
  ret i32 0
}
