def halvings (n : Nat) : Nat := if h : n < 2 then 0 else halvings (n / 2) + 1
decreasing_by omega

def total : List Nat → Nat
  | [] => 0
  | n :: rest => halvings n + total rest

theorem goal : total [1] = 0 := sorry
