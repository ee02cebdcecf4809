import Worker.Tools.Milestones.Form

/-!
Derives a goal from facts that an attempt has proved, by rearranging logic and nothing else.

The goal is taken apart at `∀`, `→`, `∧` and `↔`. Each part must then be, as it is written, the conclusion of one
fact whose hypotheses are among the goal's. Facts are never chained, so a heap of lemmas is no prover. A part that
this rearranging would prove by itself is never derived, so a fact that says nothing earns nothing.
-/

open Lean Meta

namespace Worker.Milestones

/-- A proof with its statement. -/
abbrev Proved := Expr × Expr

structure Search where
  /-- Each gives a fact, with new unknowns for its universes. -/
  facts : Array (MetaM Proved)
  /-- Whether a fact may be in other words than the goal: with definitions unfolded, or with its comparisons
  rearranged. Its variables can then stand only for the goal's variables and for numerals. -/
  reworded : Bool

/-- Runs `action` on a budget of its own, in thousands of allocations. Unless it succeeds it leaves no trace. -/
def attempt (action : MetaM (Option α)) (budget := 3000) : MetaM (Option α) := do
  let saved ← saveState
  let limited := withTheReader Core.Context ({ · with maxHeartbeats := budget * 1000 }) action
  let result ← withCurrHeartbeats (tryCatchRuntimeEx limited fun _ => pure none)
  if result.isNone then saved.restore
  return result

def unifies (a b : Expr) : MetaM Bool :=
  Option.isSome <$> attempt (budget := 200) do return if ← approxDefEq (withReducible (isDefEq a b)) then some () else none

/-- The same, turned round, if it is an equation, an inequation or an equivalence. -/
def turned (proved : Proved) : Option Proved :=
  let (proof, type) := proved
  let levels := if let .const _ levels := type.getAppFn then levels else []
  match type.eq?, type.ne?, type.iff? with
  | some (α, a, b), _, _ => some (mkApp4 (mkConst ``Eq.symm levels) α a b proof, mkApp3 type.getAppFn α b a)
  | _, some (α, a, b), _ => some (mkApp4 (mkConst ``Ne.symm levels) α a b proof, mkApp3 type.getAppFn α b a)
  | _, _, some (a, b) => some (mkApp3 (mkConst ``Iff.symm) a b proof, mkApp2 type.getAppFn b a)
  | _, _, _ => none

def halves (proof type : Expr) : List Proved :=
  match type.and?, type.iff? with
  | some (a, b), _ => [(mkApp3 (mkConst ``And.left) a b proof, a), (mkApp3 (mkConst ``And.right) a b proof, b)]
  | _, some (a, b) => [(mkApp3 (mkConst ``Iff.mp) a b proof, .forallE `h a b .default),
      (mkApp3 (mkConst ``Iff.mpr) a b proof, .forallE `h b a .default)]
  | _, _ => []

/-- What a negation or an inequation denies. -/
def denied (e : Expr) : Option Expr :=
  e.not? <|> (e.arrow?.filter (·.2.isFalse)).map (·.1) <|>
    e.ne?.map fun (α, a, b) => mkApp3 (mkConst ``Eq e.getAppFn.constLevels!) α a b

/-- A negation as an implication, and anything else as it is. -/
def asImplication (e : Expr) : Expr := (denied e).elim e (.forallE `h · (mkConst ``False) .default)

/-- Runs `next` with `new` and all their parts among the hypotheses. It returns a proof of `goal`. -/
partial def assuming (goal : Expr) (given : Array Proved) (new : List Proved)
    (next : Array Proved → MetaM (Option Expr)) : MetaM (Option Expr) := do
  let (proof, type) :: rest := new | next given
  let type := type.cleanupAnnotations.headBeta
  let given := given.push (proof, type) ++ (turned (proof, type)).toList
  if given.size > 200 then return ← next given
  let some (α, p) := type.app2? ``Exists | assuming goal given (halves proof type ++ rest) next
  withLocalDeclD `w α fun w => withLocalDeclD `h (p.beta #[w]) fun h => do
    let some body ← assuming goal given ((h, p.beta #[w]) :: rest) next | return none
    return mkApp5 (mkConst ``Exists.elim type.getAppFn.constLevels!) α p goal proof (← mkLambdaFVars #[w, h] body)

/-- A proof that one comparison gives another. The two are already known to say the same, so the strength of
the tactics does not matter. Each is parsed from text, since this version of Lean or this header may lack it. -/
def certify (source target : Expr) : MetaM (Option Expr) :=
  ["omega", "linarith", "grind only", "linear_combination same", "linear_combination -same"].findSomeM? fun text =>
    attempt do
      let tactic ← ofExcept (Parser.runParserCategory (← getEnv) `tactic s!"(intro same; {text})")
      let goal ← mkFreshExprSyntheticOpaqueMVar (← mkArrow source target)
      let run := Elab.Tactic.run goal.mvarId! (Elab.Tactic.withoutRecover (Elab.Tactic.evalTactic tactic))
      let left ← (Elab.Term.withoutErrToSorry (Elab.Term.withSynthesize run)).run'
      return (some (← instantiateMVars goal)).filter fun proof => left.isEmpty && !proof.hasSorry

/-- Makes each of `unknown` one of `known`, in every way until `next` agrees. -/
partial def align (known : Array Expr) (next : MetaM Bool) : (unknown : List Expr) → MetaM Bool
  | [] => next
  | atom :: rest => do
    unless (← instantiateMVars atom).hasExprMVar do return ← align known next rest
    known.anyM fun candidate => commitWhen (unifies atom candidate <&&> align known next rest)

/-- Fills the unknowns of `proved` or `wanted` so that they say the same, in every way until `next` takes the
proof of `wanted`. -/
def Search.whenSame (search : Search) (proved : Proved) (wanted : Expr) (next : Expr → MetaM Bool) : MetaM Bool := do
  let (proof, stated) := proved
  let written (e : Expr) := do asWritten (← instantiateMVars e)
  let comparison (e : Expr) := do comparisonOf (← instantiateMVars e)
  let whenCompared (check : Comparison → Comparison → MetaM Bool) : MetaM Bool := do
    let (some a, some b) := (← comparison stated, ← comparison wanted) | return false
    check a b
  if ← commitWhen (unifies stated wanted <&&> (return (← written stated) == (← written wanted)) <&&> next proof) then
    return true
  let conclude := whenCompared fun a b => do
    if a.isEmpty || !a.sameAs b || a.atoms.size != b.atoms.size then return false
    let some step ← certify (← instantiateMVars stated) (← instantiateMVars wanted) | return false
    next (step.app proof)
  pure search.reworded <&&> whenCompared fun a b => do
    let (unknown, known) := (a.atoms ++ b.atoms).partition (·.hasExprMVar)
    -- A law that holds of any function says nothing of the goal's.
    if a.relation != b.relation || unknown.size > 6 || unknown.any fun e => e.isApp && e.getAppFn.isMVar then return false
    let (variables, terms) := unknown.toList.partition (·.isMVar)
    align known (whenCompared fun a b => pure (a.resembles b) <&&> align known conclude variables) terms

/-- Such as `0 < 3`, which a general fact asks of a special case. -/
def comparesNumerals (e : Expr) : Bool :=
  (relationOf e).any fun (_, _, a, b) => [a, b].all fun side => side.int?.isSome || side.isRawNatLit

/-- A part of the goal, with the hypotheses that it may use. -/
structure Goal where
  type : Expr
  given : Array Proved

/-- Gives each of a fact's hypotheses a proof from the goal's, in every way until `done` agrees. -/
partial def Search.supply (search : Search) (goal : Goal) (done : MetaM Bool) : List Expr → MetaM Bool
  | [] => done
  | wanted :: rest => do
    if ← wanted.mvarId!.isAssigned then return ← search.supply goal done rest
    let type := (← instantiateMVars (← inferType wanted)).cleanupAnnotations.headBeta
    let using' (more : List Expr) (proof : Expr) : MetaM Bool := commitWhen do
      wanted.mvarId!.assign proof
      search.supply goal done (more ++ rest)
    if ← goal.given.anyM (search.whenSame · type (using' [])) then return true
    if let some (a, b) := type.and? then
      let (left, right) := (← mkFreshExprMVar a, ← mkFreshExprMVar b)
      return ← using' [left, right] (mkApp4 (mkConst ``And.intro) a b left right)
    if let some (α, p) := type.app2? ``Exists then
      let witness ← mkFreshExprMVar α
      let property ← mkFreshExprMVar (p.beta #[witness])
      return ← using' [property] (mkApp4 (mkConst ``Exists.intro type.getAppFn.constLevels!) α p witness property)
    unless comparesNumerals type && !comparesNumerals goal.type do return false
    let decided ← attempt do
      if (← whnfD (← mkDecide type)).isConstOf ``true then some <$> mkDecideProof type else return none
    decided.elim (pure false) (using' [])

/-- Fills the variables that neither the conclusion nor a hypothesis has fixed. -/
def fillRest (variables : Array Expr) : MetaM Bool :=
  variables.allM fun x => do
    let x ← instantiateMVars x
    unless x.isMVar do return true
    let type ← inferType x
    if ← withReducible x.mvarId!.assumptionCore then return true
    if (← isClass? type).isSome then return ← (← trySynthInstance type).toOption.elim (pure false) (isDefEq x)
    let some inhabited := (← trySynthInstance (← mkAppM ``Inhabited #[type])).toOption | return false
    isDefEq x (← mkAppOptM ``default #[type, inhabited])

/-- Whether a fact's variable is still free, or stands for one of the goal's, a numeral, or something that is no value at all. -/
def isRenamed (x : Expr) : MetaM Bool := do
  let x := (← instantiateMVars x).eta
  if x.isFVar || x.isMVar || x.int?.isSome then return true
  if ← isProp x then return false
  return (← isProof x) || (← isType x) || (← isClass? (← inferType x)).isSome

/-- Tries `proved`, and each thing that follows from it by instantiation or by taking a part, as the goal. -/
partial def Search.instantiate (search : Search) (goal : Goal) (variables : Array Expr) (proved : Proved) (fuel := 64) :
    MetaM (Option Expr) := do
  let (proof, type) := (proved.1, proved.2.cleanupAnnotations.headBeta)
  if fuel == 0 then return none
  unless type.isForall do
    for each in (proof, type) :: (turned (proof, type)).toList do
      let found ← attempt do
        let result ← mkFreshExprMVar goal.type
        -- A fact that concludes any proposition at all is about the goal only if the goal is as general.
        let renamed := if search.reworded then variables else #[type.getAppFn].filter (·.isMVar)
        let matched ← search.whenSame each goal.type fun proof => do
          result.mvarId!.assign proof
          let hypotheses ← variables.filterM fun x => do isProp (← inferType x)
          search.supply goal (renamed.allM isRenamed <&&> fillRest variables) hypotheses.toList
        return (some (← instantiateMVars result)).filter (matched && !·.hasExprMVar)
      if found.isSome then return found
  match if goal.type.isFalse then asImplication type else type with
  | .forallE _ domain body _ =>
    let x ← mkFreshExprMVar domain
    search.instantiate goal (variables.push x) (proof.app x, body.instantiate1 x) (fuel - 1)
  | _ => (halves proof type).findSomeM? (search.instantiate goal variables · (fuel - 1))

def Search.byFact (search : Search) (goal : Goal) : MetaM (Option Expr) :=
  search.facts.findSomeM? fun fact => do search.instantiate goal #[] (← fact)

/-- Whether the liberties that a match takes are enough for the goal, so that `p → p` or `a = a` would seem to
prove it. -/
def Search.isTrivial (search : Search) (goal : Goal) : MetaM Bool := do
  let isGiven (e : Expr) : MetaM Bool := do
    let (written, comparison) := (← asWritten e, ← (if search.reworded then comparisonOf e else pure none))
    goal.given.anyM fun (_, other) => do
      if (← asWritten other) == written then return true
      let some comparison := comparison | return false
      return (← comparisonOf other).any comparison.sameAs
  let written ← asWritten goal.type
  if written.isTrue || [``Eq, ``Iff, ``HEq].any (written.isAppOfArity · 2) && written.appFn!.appArg! == written.appArg! then
    return true
  if search.reworded && (← comparisonOf goal.type).any (·.isEmpty) then return true
  if goal.type.isFalse && (← goal.given.anyM fun (_, e) => (denied e).elim (pure false) isGiven) then return true
  if !goal.type.isForall && (← isClass? goal.type).isSome then
    if (← attempt do return (← trySynthInstance goal.type).toOption).isSome then return true
  if goal.type.isAppOf ``And || goal.type.isAppOf ``Exists then
    let assembled ← withoutModifyingState <| attempt do
      return some (← search.supply goal (pure true) [← mkFreshExprMVar goal.type])
    -- A search that ran out of its budget shows nothing.
    if assembled != some false then return true
  isGiven goal.type

/-- Takes `type` apart, and proves each part from a fact. -/
partial def Search.derive (search : Search) (type : Expr) (given : Array Proved := #[]) (fuel := 64) :
    MetaM (Option Expr) := do
  let type := type.cleanupAnnotations.headBeta
  if let .letE _ _ value body _ := type then return ← search.derive (body.instantiate1 value) given (fuel - 1)
  if fuel == 0 || (← search.isTrivial { type, given }) then return none
  unless type.isForall do
    if let some proof ← search.byFact { type, given } then return proof
  let both (rule : Name) (a b left right : Expr) : MetaM (Option Expr) := do
    let some left ← search.derive left given (fuel - 1) | return none
    return (← search.derive right given (fuel - 1)).map (mkApp4 (mkConst rule) a b left)
  if let some (a, b) := type.and? then return ← both ``And.intro a b a b
  if let some (a, b) := type.iff? then return ← both ``Iff.intro a b (← mkArrow a b) (← mkArrow b a)
  let .forallE name domain body info := asImplication type | return none
  withLocalDecl name info domain fun x => do
    let body := body.instantiate1 x
    let new := if ← isProp domain then [(x, domain)] else []
    (← assuming body given new (search.derive body · (fuel - 1))).mapM (mkLambdaFVars #[x] ·)

/-- Proves `negation`, which leads from some claims to `False`. A fact may deny a claim outright, or contradict an
instance of one, as a counterexample does. -/
def Search.refute (search : Search) (negation : Expr) : MetaM (Option Expr) := do
  if let some proof ← search.derive negation then return proof
  forallTelescope negation fun xs falsehood => do
    let claims := (← xs.filterM (isProof ·)).map fun claim => (return (claim, ← inferType claim) : MetaM Proved)
    let fromClaims := { search with facts := claims }
    let contradict (given : Array Proved) := given.findSomeM? fun (proof, type) => do
      if let some inner := denied type then
        if inner.isFalse then return none
        if let some instance' ← fromClaims.derive inner given then return some (proof.app instance')
      if ← search.isTrivial { type, given := #[] } then return none
      return (← fromClaims.byFact { type := mkNot type, given }).map (·.app proof)
    let found ← search.facts.findSomeM? fun fact => do assuming falsehood #[] [← fact] contradict
    found.mapM (mkLambdaFVars xs ·)

end Worker.Milestones
