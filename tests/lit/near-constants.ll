; A constant's address takes one instruction. A variable may lie far away.
; REQUIRES: codegen-hooks, aarch64
; RUN: %opt -passes='compiler-opt-near-constants' %s -o %t.ll
; RUN: %llc %t.ll -o - | %check

@text = private constant [3 x i8] c"hi\00"
@placed = internal constant i32 7, section "far"
@count = internal global i32 0

; CHECK-LABEL: near:
; CHECK: adr x0, .Ltext
define ptr @near() minsize optsize nounwind { ret ptr @text }
; CHECK-LABEL: in_section:
; CHECK: adrp x0, placed
define ptr @in_section() minsize optsize nounwind { ret ptr @placed }
; CHECK-LABEL: variable:
; CHECK: adrp x0, count
define ptr @variable() minsize optsize nounwind { ret ptr @count }
