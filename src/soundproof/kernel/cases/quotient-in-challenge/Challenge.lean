def Parity := Quot fun a b : Nat => a % 2 = b % 2
def parity (n : Nat) : Parity := Quot.mk _ n
theorem goal : parity 1 = parity 3 := sorry
