; A function that is called from deep in loops keeps its prologue, and an outliner adds
; no call to a loop.
; REQUIRES: x86_64, codegen-hooks
; RUN: %opt %s -o %t.ll \
; RUN:   -passes='compiler-opt-estimate-calls,compiler-opt-frame-pointers,compiler-opt-outline-calls'
; RUN: %llc %t.ll -o - | %check

@port = dso_local global i64 0
declare i1 @more()

; CHECK-LABEL: busy:
; CHECK-NOT: rbp
; CHECK: retq
define internal i1 @busy() minsize optsize nounwind {
  %more = call i1 @more()
  ret i1 %more
}

; CHECK-LABEL: loops:
; CHECK: pushq %rbp
; CHECK: $1001
; CHECK: $1003
define void @loops() minsize optsize nounwind {
  br label %again
again:
  store volatile i64 1001, ptr @port
  store volatile i64 1002, ptr @port
  store volatile i64 1003, ptr @port
  %more = call i1 @busy()
  br i1 %more, label %again, label %done
done:
  ret void
}

; CHECK-LABEL: once:
; CHECK-NOT: $1002
; CHECK: retq
define i32 @once() minsize optsize nounwind {
  store volatile i64 1001, ptr @port
  store volatile i64 1002, ptr @port
  store volatile i64 1003, ptr @port
  ret i32 1
}
define i32 @twice() minsize optsize nounwind {
  store volatile i64 1001, ptr @port
  store volatile i64 1002, ptr @port
  store volatile i64 1003, ptr @port
  ret i32 2
}
