; Only the padding that C++ adds goes, and only where no address can be seen.
; RUN: %opt -passes='compiler-opt-tight-alignment' %s -o %t.ll
; RUN: %check < %t.ll
; RUN: %llc %t.ll -o %t.s

@pointer = global ptr @_ZN1A5takenEv
; CHECK: @_ZN1A6hiddenEv() #0 {
define internal void @_ZN1A6hiddenEv() minsize optsize align 2 { ret void }
; CHECK: @_ZN1A5takenEv() #0 align 2
define internal void @_ZN1A5takenEv() minsize optsize align 2 { ret void }
; CHECK: @_ZN1A5askedEv() #0 align 64
define internal void @_ZN1A5askedEv() minsize optsize align 64 { ret void }
; CHECK: @_ZN1A8exportedEv() #0 align 2
define void @_ZN1A8exportedEv() minsize optsize align 2 { ret void }
