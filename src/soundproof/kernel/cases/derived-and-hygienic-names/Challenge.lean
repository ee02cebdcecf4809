inductive Tree | leaf | node (left : Tree) (key : Nat) (right : Tree)
  deriving DecidableEq, Repr, Ord, Hashable, Inhabited
macro "define_secret " name:ident : command => `(def secret := 7 def $name := secret)
define_secret seven

theorem goal : (if (default : Tree) = .leaf then seven else (repr Tree.leaf).pretty.length) = 7 ∧
    compare Tree.leaf .leaf = compare Tree.leaf .leaf ∧ hash Tree.leaf = hash Tree.leaf := sorry
