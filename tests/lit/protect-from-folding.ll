; What is in a named section is marked as having an address that matters.
; RUN: %opt -passes='compiler-opt-protect-from-folding' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

; CHECK: @placed = constant
@placed = unnamed_addr constant i32 -1, section "header"
; CHECK: @plain = unnamed_addr constant
@plain = unnamed_addr constant i32 -1
; CHECK: @llvm.compiler.used = appending global [1 x ptr] [ptr @placed]
