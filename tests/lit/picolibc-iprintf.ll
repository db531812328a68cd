; One format with floating point keeps the whole printf.
; RUN: %opt -passes='compiler-opt-picolibc-iprintf' %s -o - | %check
; RUN: sed 's/%%08x/%%08f/' %s | %opt -passes='compiler-opt-picolibc-iprintf' | %check --check-prefix=WHOLE

@format = private constant [5 x i8] c"%08x\00"
declare i32 @printf(ptr, ...)

define void @print() minsize optsize {
  call i32 (ptr, ...) @printf(ptr @format, i32 1)
  ret void
}
; CHECK: define i32 @__wrap_vfprintf(
; CHECK-NEXT: call i32 @__i_vfprintf(
; WHOLE: call i32 @__real_vfprintf(
