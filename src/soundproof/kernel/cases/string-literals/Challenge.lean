def greeting : String := "héllo\n\x00∀𝔸"
theorem goal : greeting.toList.length = 9 ∧ "ab" ++ "c" = "abc" ∧ 'a' ≠ 'b' := sorry
