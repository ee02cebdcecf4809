import Submission.Twice

theorem goal (n : Nat) : n + n = 2 * n := by
  have same : twice n = 2 * n := by unfold_twice
  exact same
