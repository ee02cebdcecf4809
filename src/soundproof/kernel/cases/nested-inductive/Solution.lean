inductive Rose (α : Type) where
  | node (label : α) (children : List (Rose α))

mutual
def Rose.size : Rose α → Nat
  | .node _ children => 1 + Rose.sizes children
def Rose.sizes : List (Rose α) → Nat
  | [] => 0
  | t :: rest => t.size + Rose.sizes rest
end

theorem goal (t : Rose Nat) : 0 < t.size := by cases t; simp [Rose.size]; omega
