; The step runs a function pass of LLVM's. An unknown verb is an error.
; RUN: %opt -passes='compiler-opt-step<passes:early-cse>' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s
; RUN: not %opt -passes='compiler-opt-step<shuffle:1>' %s 2> %t.error
; RUN: %check --check-prefix=UNKNOWN < %t.error

; UNKNOWN: the plugin has no step 'shuffle'
; CHECK: %a = add
; CHECK-NEXT: mul i32 %a, %a
define i32 @square(i32 %x) minsize optsize {
  %a = add i32 %x, 1
  %b = add i32 %x, 1
  %c = mul i32 %a, %b
  ret i32 %c
}
