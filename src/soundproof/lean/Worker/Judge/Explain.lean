import Worker.Shared.Feedback
import Worker.Judge.Case

/-! Words for a mismatch that is already decided. -/

open Lean Meta

namespace Worker

/-- Prints the smallest subterms in which `a` and `b` differ. -/
partial def firstDifference (print : Expr → MetaM String) (a b : Expr) : MetaM (String × String) := do
  match a, b with
  | .forallE n s x _, .forallE _ t y _ | .lam n s x _, .lam _ t y _ =>
    if s != t then return ← firstDifference print s t
    withLocalDeclD n s fun v => firstDifference print (x.instantiate1 v) (y.instantiate1 v)
  | _, _ =>
    if a.isApp && a.getAppFn == b.getAppFn && a.getAppNumArgs == b.getAppNumArgs then
      if let some (x, y) := (a.getAppArgs.zip b.getAppArgs).find? fun (x, y) => x != y then
        return ← firstDifference print x y
    return (← print a, ← print b)

def explain (imports : Environment) (fault : Fault) : IO String := do
  let some (wanted, given) := fault.differing | return clip fault.message
  -- The depth that a term records stops at 255. Printing a deeper one could outlast the judge's limit.
  if max wanted.approxDepth given.approxDepth ≥ 255 then return clip fault.message
  let print (e : Expr) : MetaM String := do
    let e := e.replace fun | .const name levels => some (.const (userName name) levels) | _ => none
    return clip (toString (← ppExpr e))
  runFeedback imports fault.message do
    let whole := (← print wanted, ← print given)
    let mut part ← firstDifference print wanted given
    if part.1 == part.2 then
      part ← withOptions (pp.all.set · true) (firstDifference print wanted given)
    let detail := if part == whole then "" else s!"\nwhere the challenge has `{part.1}`, the attempt has `{part.2}`"
    return s!"{fault.message}\nchallenge: {whole.1}\nattempt:   {whole.2}{detail}"

end Worker
