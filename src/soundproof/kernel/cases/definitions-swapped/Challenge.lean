def small : Nat := 1
def large : Nat := 2
theorem goal : large < small := sorry
