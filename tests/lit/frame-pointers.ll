; A frame pointer is added, and one that the user asked for stays as it is.
; RUN: %opt -passes='compiler-opt-frame-pointers' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

declare void @other()
; CHECK: @calls() [[OURS:#[0-9]+]]
define void @calls() minsize optsize {
  call void @other()
  ret void
}
; CHECK: @asked() [[THEIRS:#[0-9]+]]
define void @asked() minsize optsize "frame-pointer"="all" { ret void }
; CHECK: @placed() [[NONE:#[0-9]+]] section
define void @placed() minsize optsize section "ram" { ret void }
; CHECK: [[OURS]] = {{.*}} "frame-pointer"="non-leaf"
; CHECK: [[THEIRS]] = { minsize optsize "frame-pointer"="all" }
; CHECK: [[NONE]] = { minsize optsize }
