; The routines come with it. An interrupt handler saves its own registers.
; REQUIRES: riscv32 || riscv64
; RUN: %opt -passes='compiler-opt-save-restore' %s -o %t.ll
; RUN: %llc %t.ll -o - | %check

; CHECK: .weak __riscv_save_0
; CHECK: __riscv_restore_12:
declare void @work()

; CHECK-LABEL: plain:
; CHECK: call t0, __riscv_save_0
; CHECK: tail __riscv_restore_0
define i32 @plain() minsize optsize nounwind {
  call void @work()
  ret i32 1
}
; CHECK-LABEL: handler:
; CHECK-NOT: __riscv_save
define void @handler() minsize optsize nounwind "interrupt"="machine" {
  call void @work()
  ret void
}
