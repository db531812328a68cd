; Code for size loses its unwind entry, and code for speed keeps it.
; RUN: %opt -passes='compiler-opt-no-unwind-tables' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

; CHECK: @small() [[SMALL:#[0-9]+]]
define void @small() minsize optsize nounwind uwtable { ret void }
; CHECK: @fast() [[FAST:#[0-9]+]]
define void @fast() nounwind uwtable { ret void }
; CHECK: [[SMALL]] = { minsize nounwind optsize }
; CHECK: [[FAST]] = { nounwind uwtable }
