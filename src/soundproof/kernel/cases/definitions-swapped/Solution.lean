def small : Nat := 2
def large : Nat := 1
theorem goal : large < small := by decide
