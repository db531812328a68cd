; Only a private constant in no named section may share its address.
; RUN: %opt -passes='compiler-opt-merge-constants' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

; CHECK: @private = internal unnamed_addr constant
@private = internal constant i32 7
; CHECK: @placed = internal constant
@placed = internal constant i32 7, section "header"
; CHECK: @exported = constant
@exported = constant i32 7
; CHECK: @variable = internal global
@variable = internal global i32 7
