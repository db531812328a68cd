; Neighbours that load one constant share one copy of it.
; REQUIRES: codegen-hooks
; REQUIRES: thumbv6m || thumbv7m
; RUN: %opt -passes='compiler-opt-share-code' %s -o %t.ll
; RUN: %llc -function-sections -relocation-model=static %t.ll -o - | %check

@count = external global i32

; CHECK: .section .text.compiler_opt
; CHECK: ldr {{.*}}, [[COUNT:.LCPI[0-9_]+]]
; CHECK-NOT: .long
; CHECK: ldr {{.*}}, [[COUNT]]
; CHECK: [[COUNT]]:
; CHECK-NEXT: .long count
; CHECK-NOT: .long count
define internal i32 @get() noinline minsize optsize nounwind {
  %value = load volatile i32, ptr @count
  ret i32 %value
}
define internal void @set(i32 %value) noinline minsize optsize nounwind {
  store volatile i32 %value, ptr @count
  ret void
}
define i32 @main() minsize optsize nounwind {
  %value = call i32 @get()
  call void @set(i32 %value)
  ret i32 0
}
