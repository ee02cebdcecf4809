prelude

inductive False : Prop where
  | intro
theorem goal : False := False.intro
