; Equal functions become one, but not across sections.
; RUN: %opt -passes='compiler-opt-merge-functions' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

define internal i32 @first(i32 %x) unnamed_addr minsize optsize {
  %a = mul i32 %x, %x
  %b = xor i32 %a, 5
  ret i32 %b
}
define internal i32 @second(i32 %x) unnamed_addr minsize optsize {
  %a = mul i32 %x, %x
  %b = xor i32 %a, 5
  ret i32 %b
}
define internal i32 @placed(i32 %x) unnamed_addr minsize optsize section "ram" {
  %a = mul i32 %x, %x
  %b = xor i32 %a, 5
  ret i32 %b
}

; CHECK-LABEL: @caller
; CHECK-NEXT: call i32 @first
; CHECK-NEXT: call i32 @first
; CHECK-NEXT: call i32 @placed
define i32 @caller(i32 %x) {
  %a = call i32 @first(i32 %x)
  %b = call i32 @second(i32 %a)
  %c = call i32 @placed(i32 %b)
  ret i32 %c
}
