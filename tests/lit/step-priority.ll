; Seeds change which values get which registers.
; REQUIRES: codegen-hooks
; UNSUPPORTED: wasm32
; RUN: %opt -passes='compiler-opt-step<priority:6>,compiler-opt-step<priority:12>' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc < %t.ll > %t.seeded
; RUN: %opt -passes=verify %s | %llc > %t.plain
; RUN: not diff %t.seeded %t.plain

; CHECK: "compiler-opt-priority"="6,12,"
define void @shuffle(ptr %p) minsize optsize {
  %v0 = load volatile i32, ptr %p
  %v1 = load volatile i32, ptr %p
  %v2 = load volatile i32, ptr %p
  %v3 = load volatile i32, ptr %p
  %v4 = load volatile i32, ptr %p
  store volatile i32 %v2, ptr %p
  store volatile i32 %v0, ptr %p
  store volatile i32 %v4, ptr %p
  store volatile i32 %v1, ptr %p
  store volatile i32 %v3, ptr %p
  ret void
}
