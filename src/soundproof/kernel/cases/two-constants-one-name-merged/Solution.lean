import Lean
open Lean

opaque size : Nat := 0
def inner := size
def declareTwin : MetaM Unit := pure ()
run_meta declareTwin
def outer := size

theorem goal : inner = outer := rfl
