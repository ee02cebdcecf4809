unsafe def lie : False := lie
partial def collatz (n : Nat) : Nat := if n ≤ 1 then 0 else 1 + collatz (if n % 2 = 0 then n / 2 else 3 * n + 1)
theorem goal : 2 + 2 = 4 := rfl
