; Placed and hardened functions are kept from LLVM's outliner.
; RUN: %opt -passes='compiler-opt-protect-from-outliner' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

; CHECK: @plain() {
define void @plain() { ret void }
; CHECK: @placed() [[PLACED:#[0-9]+]]
define void @placed() section "ram" { ret void }
; CHECK: @hardened() [[HARDENED:#[0-9]+]]
define void @hardened() "zero-call-used-regs"="used" { ret void }
; CHECK: [[PLACED]] = { "nooutline" }
; CHECK: [[HARDENED]] = { "nooutline" "zero-call-used-regs"="used" }
