partial def climb (n : Nat) : Nat := if n < 9 then climb (n + 1) else n
theorem goal : climb 0 ≤ climb 0 + 1 := Nat.le_succ _
