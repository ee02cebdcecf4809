module

@[expose] public section

def double (n : Nat) : Nat := n + n
theorem goal : double 2 = 4 := sorry
