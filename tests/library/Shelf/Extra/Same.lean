def limit : Nat := 3

axiom given : limit < 4

theorem limit_pos : 0 < limit := by decide
