; Code for speed gets the attributes of -Oz, unless it asks for no optimisation.
; RUN: %opt -passes='compiler-opt-for-size' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

; CHECK: @fast() [[SMALL:#[0-9]+]]
define void @fast() { ret void }
; CHECK: @untouched() [[AS_IT_WAS:#[0-9]+]]
define void @untouched() noinline optnone { ret void }
; CHECK: [[SMALL]] = { minsize optsize }
; CHECK: [[AS_IT_WAS]] = { noinline optnone }
