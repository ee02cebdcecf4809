import Worker.Tools.Bridge.Definitions
import Worker.Tools.Bridge.Derive
import Worker.Sandbox.Channel

/-!
The role `bridge`. Without an attempt it is the trusted control, and states the challenge's negation. With one
it is an untrusted prover, whose hand-over goes to the judge.
-/

open Lean Meta Elab

namespace Worker.Bridge

/-- For each goal, how many levels the control gets through without proving it. -/
structure Control where
  /-- By theorem, then by part. -/
  theorems : Array (Array Nat)
  negations : Array (String × Nat)
  deriving ToJson, FromJson

structure Request where
  /-- Without its expected answers. -/
  challenge : String
  theorems : Array String
  holes : Array String
  axioms : Array String
  stepHeartbeats : Nat
  totalHeartbeats : Nat
  /-- Ways to read the attempt. The first that compiles counts. -/
  readings : Array String
  /-- Present with an attempt. A kind of goal that is left empty is not searched for. -/
  control : Option Control
  deriving FromJson

structure Problem where
  base : KernelEnv
  theorems : Array ConstantInfo
  holes : Array ConstantInfo
  definitions : Array Definition
  predicates : Array Name
  /-- The holes, and the declarations that depend on them. -/
  unfilled : NameHashSet

def readProblem (base : KernelEnv) (request : Request) : MetaM Problem := do
  let decls := ownDeclarations base (← getEnv)
  let find (written : String) : MetaM ConstantInfo := do
    let names := decls.map nameOf
    getConstInfo <| (names.find? (· == written.toName) <|> names.find? (plainName · == written.toName)).getD .anonymous
  let holes ← request.holes.mapM find
  let unfilled := tainted decls fun name => holes.any (·.name == name)
  let fixed := decls.filter fun decl => !unfilled.contains (nameOf decl)
  return { base, holes, unfilled, theorems := ← request.theorems.mapM find, definitions := ← definitions fixed
           predicates := (fixed.filter isPredicate).map nameOf }

/-- Unfolds the definitions that depend on holes, so that the holes themselves show. -/
partial def exposeHoles (problem : Problem) (env : Environment) (e : Expr) : Expr :=
  e.replace fun e => do
    let .const name levels := e | none
    guard (problem.unfilled.contains name && problem.holes.all (·.name != name))
    let info ← env.find? name
    let value ← match info with | .defnInfo v => some v.value | .thmInfo v => some v.value | _ => none
    return exposeHoles problem env (value.instantiateLevelParams info.levelParams levels)

/-- Makes a variable of each hole in `statement`. -/
partial def forAllHoles (problem : Problem) (statement : Expr) : MetaM Expr :=
  problem.holes.foldrM (init := statement) fun hole => over hole.name
where
  over (hole : Name) (statement : Expr) : MetaM Expr := do
    let some use := statement.find? (·.isConstOf hole) | return statement
    over hole <| ← withLocalDeclD (plainName hole) (exposeHoles problem (← getEnv) (← inferType use)) fun x =>
      mkForallFVars #[x] (statement.replace fun e => if e == use then some x else none)

/-- "No filling of the holes makes every theorem true". The theorems are claimed in all universes, so a
refutation in one is enough: there is a negation for each of a few choices. -/
def negations (problem : Problem) : MetaM (Array (Name × Expr)) := do
  let count := problem.theorems.foldl (max · ·.levelParams.length) 0
  let mixed := (List.range (2 ^ min count 3)).map fun bits => fun i => (bits >>> min i 2) % 2
  let choices := if count == 0 then mixed else mixed ++ [fun _ => 2]
  let env ← getEnv
  choices.foldlM (init := #[]) fun found choice => do
    let claims := problem.theorems.map fun info => exposeHoles problem env <|
      info.instantiateTypeLevelParams ((List.range info.levelParams.length).map (Level.ofNat <| choice ·))
    let negation ← forAllHoles problem (claims.foldr (.forallE `claim · · .default) (mkConst ``False))
    return found.push (.mkSimple s!"soundproofNegation{found.size}", ← Core.betaReduce negation)

def overwrite (env : KernelEnv) (decl : Declaration) : IO KernelEnv := do
  let .ok env := addToKernel env decl (check := false) | throw <| .userError s!"cannot add `{nameOf decl}`"
  return env

def searchOf (request : Request) (defined : Array Definition) (known : Known := #[]) : Search :=
  { step := 1000 * request.stepHeartbeats, rewrites := rewritesOf defined known
    recursive := defined.filter (·.recursion.isSome) }

def control (request : Request) (problem : Problem) : MetaM (Json × Array Declaration) := do
  let withstands (statement : Expr) : MetaM Nat := do
    let first ← levels.findM? fun level => provableAlone statement { searchOf request problem.definitions with level }
    return first.getD levels.length
  let theorems ← problem.theorems.mapM fun info => do
    let (statements, _) ← parts (← Core.betaReduce (exposeHoles problem (← getEnv) info.type))
    statements.mapM fun part => do withstands (← forAllHoles problem part)
  let negations ← negations problem
  let stated ← negations.mapM fun (name, type) => do
    return Declaration.thmDecl { name, levelParams := [], type, value := ← mkSorry type false }
  let negations ← negations.mapM fun (name, type) => return (toString name, ← withstands type)
  return (toJson { theorems, negations : Control }, stated)

def fresh (fact : Name) : SearchM Expr := do
  let proof ← mkConstWithFreshMVarLevels fact
  let info ← getConstInfo fact
  let normal ← normalFact (.const fact (info.levelParams.map .param))
  return (← instantiateMVars normal).instantiateLevelParams info.levelParams proof.constLevels!

/-- A proof of `statement` by `step` from one of `facts`. -/
def proveFrom (facts : List Name) (statement : Expr) (step : MVarId → Expr → SearchM Unit) :
    SearchM (Option Expr) := do
  let proof ← mkFreshExprSyntheticOpaqueMVar statement
  let found ← succeeds do
    let goal ← normalGoal proof.mvarId!
    firstOf facts fun fact => do
      step goal (← fresh fact)
      if (← instantiateMVars proof).hasExprMVar then failure
  unless found do return none
  return (← instantiateMVars proof).replaceLevel fun level => if level.isMVar then some .zero else none

/-- Runs `attempt` at each level in turn, knowing what that level can about the attempt's definitions. -/
def climb (request : Request) (problem : Problem) (adopted : Adopted) (known : IO.Ref (Array Known))
    (deadline height : Nat) (attempt : SearchM (Option α)) : MetaM (Option α) := do
  let search (level : Nat) (known : Known) : Search :=
    { searchOf request (problem.definitions ++ adopted.definitions) known with level, deadline }
  for level in levels.take (max height 1) do
    if (← known.get).size ≤ level then
      let before := (← known.get)[level - 1]!
      let now ← relate problem.definitions problem.predicates adopted before (search level before)
      known.modify (·.push now)
    if let some result ← attempt (search level (← known.get)[level]!) then return result
  return none

def maxFacts := 6

/-- The challenge's targets, with the attempt's fillings and with proofs from its theorems. -/
def equivalent (problem : Problem) (adopted : Adopted) (heights : Array (Array Nat))
    (climb : Nat → SearchM (Option Expr) → MetaM (Option Expr)) : OptionT MetaM (Array Declaration) := do
  guard (heights.size == problem.theorems.size)
  let mut fillings : Renaming := {}
  let mut targets := #[]
  for hole in problem.holes do
    let namesake := adopted.names.toList.find? (plainName ·.1 == plainName hole.name) |>.map (·.2)
    let alike ← adopted.definitions.findRevM? fun d => return (← getConstInfo d.name).type == hole.type
    let .defnInfo v ← getConstInfo (← OptionT.mk (pure (namesake <|> alike.map (·.name)))) | failure
    fillings := fillings.insert hole.name v.name
    let value := v.value.instantiateLevelParams v.levelParams (hole.levelParams.map .param)
    targets := targets.push <| Declaration.defnDecl
      { v with name := hole.name, levelParams := hole.levelParams, type := hole.type, value }
  for info in problem.theorems, heights in heights do
    let statement ← Core.betaReduce (fillings.term (exposeHoles problem (← getEnv) info.type))
    let (alike, unlike) := adopted.theorems.toList.partition (· == copyRoot.appendCore info.name)
    let facts := (alike ++ unlike).take (maxFacts + problem.theorems.size)
    let solve (statement : Expr) (height : Nat) : OptionT MetaM Expr := OptionT.mk <| climb height do
      let some proof ← proveFrom facts statement derive | return none
      -- The control cannot know the fillings, which may leave nothing to prove.
      if (← read).level > 0 && !problem.holes.isEmpty && (← provableAlone statement) then return none
      return proof
    let (statements, whole) ← parts statement
    let byParts : OptionT MetaM Expr := do
      whole (← (statements.zip heights).mapM fun (part, height) => solve part height)
    let value ← if statements.size == 1 then byParts else solve statement 1 <|> byParts
    targets := targets.push (.thmDecl { name := info.name, levelParams := info.levelParams, type := info.type, value })
  return targets

def denies (statement : Expr) : Bool :=
  (constantsIn [statement]).any [``Not, ``Ne, ``False, ``Exists, ``Bool.false].contains

def search (request : Request) (problem : Problem) (attempt : Environment) (control : Control) :
    MetaM (Json × Array Declaration) := do
  let adopted ← adopt problem.base attempt (request.axioms.map (·.toName))
  if adopted.theorems.isEmpty then return (.null, #[])
  let known ← IO.mkRef #[← statedEquations adopted (problem.definitions.map (·.name) ++ problem.predicates)]
  let budget : IO Nat := return (← IO.getNumHeartbeats) + 1000 * request.totalHeartbeats
  if let some targets ← (equivalent problem adopted control.theorems (climb request problem adopted known (← budget))).run then
    return ("equivalent", targets)
  let facts ← adopted.theorems.toList.filterM fun name => return denies (← getConstInfo name).type
  if facts.isEmpty || control.negations.isEmpty then return (.null, #[])
  let goals := ((← negations problem).zip control.negations).toList
  let found ← climb request problem adopted known (← budget) levels.length <| goals.findSomeM? fun ((name, type), _, height) => do
    if (← read).level ≥ max height 1 then return none
    let proof ← proveFrom (facts.take maxFacts) type refute
    return proof.map fun value => Declaration.thmDecl { name, levelParams := [], type, value }
  return found.elim (.null, #[]) fun decl => (toString (nameOf decl), #[decl])

unsafe def answer (state : Command.State) (request : Request) : IO (Json × ByteArray) := do
  let base := kernelEnv state.env
  let (challenge, report, _) ← elaborate state request.challenge false
  if report.failure.isSome then return (.null, .empty)
  let ((reply, decls), env) ← runIn challenge.env do
    let problem ← readProblem base request
    let some found := request.control | control request problem
    for text in request.readings do
      let (attempt, report, _) ← elaborate state text false
      if report.failure.isNone then return ← search request problem attempt.env found
    return (.null, #[])
  let (handOver, _) ← encode base (← decls.foldlM overwrite (kernelEnv env)) (decls.toList.map nameOf)
  return (reply, handOver)

unsafe def serve (state : Command.State) : IO Unit := do
  let request ← receiveJson Request
  let (_, result) ← IO.FS.withIsolatedStreams (answer state request).toBaseIO
  let (reply, handOver) := result.toOption.getD (.null, .empty)
  sendJson reply
  send handOver

end Worker.Bridge

unsafe def Role.bridge (_header state : Lean.Elab.Command.State) : IO Unit :=
  Worker.Bridge.serve state
