structure Point where
  x : Nat
  y : Nat := 0
  deriving DecidableEq, Repr

structure Above extends Point where
  above : x < y

theorem goal (p : Above) : p.toPoint ≠ { x := 0 } := by
  intro h
  have := p.above
  simp [h] at this
