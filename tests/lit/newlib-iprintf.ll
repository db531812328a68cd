; Only a call whose every format is known, and has no floating point, changes.
; RUN: %opt -passes='compiler-opt-newlib-iprintf' %s -o - | %check

@count = private constant [5 x i8] c"%08x\00"
@ratio = private constant [6 x i8] c"%5.2f\00"
declare i32 @printf(ptr, ...)
declare i32 @vprintf(ptr, ptr)

; CHECK-LABEL: @print(
; CHECK: @iprintf(ptr @count
; CHECK: @printf(ptr @ratio
; CHECK: @printf(ptr %any
define void @print(ptr %any) minsize optsize {
  call i32 (ptr, ...) @printf(ptr @count, i32 1)
  call i32 (ptr, ...) @printf(ptr @ratio, double 1.0)
  call i32 (ptr, ...) @printf(ptr %any)
  call void @log(ptr @count, ptr %any)
  ret void
}
; CHECK-LABEL: define internal void @log(
; CHECK: @viprintf(
define internal void @log(ptr %format, ptr %rest) minsize optsize {
  call i32 @vprintf(ptr %format, ptr %rest)
  ret void
}
