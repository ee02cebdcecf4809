import Worker.Prover.Reading

/-! Reads an attempt that is made of commands. It puts back the parts of the challenge that the attempt leaves out,
and takes out the parts of the task's context that it repeats. -/

open Lean Elab

namespace Worker.Merge

open Outline

/-- Commands that declare nothing but change how later ones are read. -/
def isSetting (entry : Entry) : Bool :=
  ["open", "set_option", "variable", "universe", "include", "omit", "namespace", "section", "end"].contains entry.keyword

/-- The namespace of each open scope after a command, the innermost first. -/
def follow (scopes : List Name) (entry : Entry) : List Name :=
  let parts := (nameFrom (String.join entry.arguments.toList)).components
  match entry.keyword with
  | "namespace" => parts.foldl (fun scopes part => (scopes.head! ++ part) :: scopes) scopes
  | "section" => List.replicate (max 1 parts.length) scopes.head! ++ scopes
  | "end" => scopes.drop (min (max 1 parts.length) (scopes.length - 1))
  | _ => scopes

/-- Each command with the namespace that it stands in, counted from the start of the text. -/
def withNamespaces (entries : Array Entry) : Array (Entry × Name) :=
  (entries.foldl (init := (#[], [Name.anonymous])) fun (found, scopes) entry =>
    (found.push (entry, scopes.head!), follow scopes entry)).1

/-- For each of the attempt's commands, whether it repeats a part of the context, which has led to `state`. -/
def repeatsContext (state : Command.State) (context : String) (attempt : Submitted) (entries : Array Entry) :
    Array Bool := Id.run do
  if context.isEmpty then return entries.map fun _ => false
  let (env, context, actual) := (state.env, squeeze context, state.scopes.map (·.currNamespace))
  let inContext (name : Name) := isDeclared env name && (env.getModuleIdxFor? name).isNone
  let found := (withNamespaces entries).map fun (entry, scope) =>
    if entry.declarations.isEmpty then (context.splitOn (squeeze (slice attempt.bytes entry.start entry.stop))).length > 1
    else entry.declarations.all fun named =>
      let name := nameFrom named.name
      inContext (qualify (actual.head! ++ scope) name) || !scope.isAnonymous && inContext (qualify scope name) ||
        (context.splitOn (squeeze (slice attempt.bytes named.start named.stop))).length > 1
  -- Settings count only in a run at the top that declares something and leaves open no other scopes than the context.
  let mut (scopes, run, lastEnd) := ([Name.anonymous], 0, 0)
  let mut declares := false
  for index in [0:entries.size] do
    unless found[index]! || ["open", "set_option"].contains entries[index]!.keyword do break
    scopes := follow scopes entries[index]!
    declares := declares || !isSetting entries[index]!
    if declares && scopes.isSuffixOf actual then
      run := index + 1
      if entries[index]!.keyword == "end" then lastEnd := index
  return (Array.range entries.size).map fun index =>
    if ["open", "set_option"].contains entries[index]!.keyword then found[index]! && index < lastEnd
    else if isSetting entries[index]! then index < run else found[index]!

/-- Which of the challenge's commands an attempt restates. -/
structure Matches where
  /-- From the index of a challenge's command to that of the attempt's. -/
  restated : Std.HashMap Nat Nat := {}
  /-- For the attempt's declarations that restate one, by offset: its full name and the challenge's command. -/
  pairs : Std.HashMap Nat (Name × Entry) := {}
  /-- Whether the attempt as it stands gives its targets their names. -/
  namedRight := true

/-- A declaration is restated under its full name, or failing that without some of the challenge's namespaces. -/
def matchNames (challenge : Posed) (outer : Name) (entries : Array Entry) : Matches := Id.run do
  let own := (withNamespaces entries).toList.zip (List.range entries.size) |>.flatMap fun ((entry, scope), index) =>
    entry.declarations.toList.map fun named => (named, scope, index)
  let mut found : Matches := {}
  let mut settled : NameHashSet := {}
  for exact in [true, false] do
    for position in (List.range challenge.entries.size).reverse do
      let wanted := challenge.entries[position]!
      let written := wanted.declarations.map (nameFrom ·.name)
      -- A project's own command shows its names only by what it adds.
      let names := if !written.isEmpty then written.map fun name => (qualify (nameFrom wanted.scope) name, name)
        else (wanted.adds.map nameFrom).filterMap fun name =>
          if wanted.keyword == "instance" || name.isInternal then none else some (name, lastPart name)
      for (full, short) in names do
        if settled.contains full then continue
        let some (named, _, index) := own.find? fun (named, scope, _) =>
          let name := qualify scope (nameFrom named.name)
          !found.pairs.contains named.nameAt && if exact then qualify (outer ++ scope) (nameFrom named.name) == full
            else name.isSuffixOf full && (qualify .anonymous short).isSuffixOf name
          | continue
        settled := settled.insert full
        found := { restated := found.restated.insert position (max index (found.restated.getD position 0))
                   pairs := found.pairs.insert named.nameAt (full, wanted)
                   namedRight := found.namedRight && (exact || !challenge.isTarget wanted) }
  return found

/-- Instances and commands without a name are restated by their keys; `open` and `universe` also name by name. -/
def matchKeys (challenge : Posed) (entries : Array Entry) (found : Matches) : Matches := Id.run do
  let mut free := (List.range entries.size).filter fun index =>
    !entries[index]!.declarations.any (found.pairs.contains ·.nameAt)
  let mut restated := found.restated
  for position in [0:challenge.entries.size] do
    let wanted := challenge.entries[position]!
    if restated.contains position || !wanted.declarations.isEmpty && wanted.keyword != "instance" then continue
    -- A named instance is restated only under its name, or under none.
    let same (index : Nat) := entries[index]!.key == wanted.key &&
      (wanted.declarations.isEmpty || entries[index]!.declarations.isEmpty)
    if let some index := free.find? same then
      restated := restated.insert position index
      free := free.erase index
    else if ["open", "universe"].contains wanted.keyword then
      let listing := wanted.arguments.mapM fun word =>
        entries.findIdx? fun entry => entry.keyword == wanted.keyword && entry.arguments.contains word
      if let some indexes := listing then restated := restated.insert position (indexes.foldl max 0)
  return { found with restated }

/-- The universes that an attempt declares, by a command or after a name as in `foo.{u}`. -/
def universesOf (attempt : Submitted) (entries : Array Entry) : List String :=
  entries.toList.flatMap fun entry =>
    if entry.keyword == "universe" then entry.arguments.toList else entry.declarations.toList.flatMap fun named =>
      if slice attempt.bytes named.nameEnd (named.nameEnd + 2) != ".{" then [] else
      ((squeeze (slice attempt.bytes (named.nameEnd + 2) named.valueAt)).splitOn "}").head!.splitOn ","

/-- Text that goes in place of a range of the attempt. -/
structure Edit where
  start : Nat
  stop : Nat := start
  text : String := ""

def edited (attempt : Submitted) (edits : Array Edit) : Array Piece := Id.run do
  let mut pieces := #[]
  let mut offset := 0
  for edit in edits.insertionSort (fun a b => a.start < b.start) do
    if edit.start > offset then pieces := pieces.push (attempt.piece offset edit.start)
    pieces := pieces.push { text := edit.text }
    offset := max offset edit.stop
  return pieces.push (attempt.piece offset attempt.bytes.size)

/-- The edits that insert each `missing` command before the attempt's command of that index. They also give a restated
declaration the challenge's `open … in` and the challenge's name, which an inserted namespace would change. -/
def insertions (challenge : Posed) (state : Command.State) (attempt : Submitted) (entries : Array Entry)
    (found : Matches) (missing : Array (Nat × Entry)) : Array Edit := Id.run do
  let lines := FileMap.ofString attempt.text
  let linesBefore (start : Nat) (text : String) : Edit :=
    let column := (lines.toPosition ⟨start⟩).column
    { start, text := (if column == 0 then "" else "\n") ++ text ++ spaces column }
  let source (entry : Entry) :=
    if entry.keyword != "universe" then challenge.source entry.start entry.stop ++ "\n" else
    -- Declaring a universe twice is an error.
    let names := entry.arguments.toList.filter (!(universesOf attempt entries).contains ·)
    if names.isEmpty then "" else s!"universe {" ".intercalate names}\n"
  let mut edits := #[]
  let mut scopes := state.scopes.map (·.currNamespace)
  for index in [0:entries.size + 1] do
    let inserted := missing.toList.filterMap fun (before, entry) => if before == index then some entry else none
    scopes := inserted.foldl follow scopes
    let text := String.join (inserted.map source)
    let some entry := entries[index]? | return if text.isEmpty then edits else edits.push (linesBefore attempt.bytes.size text)
    unless text.isEmpty do edits := edits.push (linesBefore entry.start text)
    scopes := follow scopes entry
    for named in entry.declarations do
      let some (full, wanted) := found.pairs[named.nameAt]? | continue
      let dropped := wanted.wrappers.toList.filter fun wrapper => !entry.wrappers.any (squeeze · == squeeze wrapper)
      if challenge.isTarget wanted && !dropped.isEmpty then
        edits := edits.push (linesBefore entry.start (String.join (dropped.map (· ++ " in\n"))))
      let name := nameFrom named.name
      if qualify scopes.head! name != full then
        let outer := (full.components.take (full.getNumParts - name.getNumParts)).foldl (· ++ ·) `_root_
        edits := edits.push { start := named.nameAt, text := s!"{outer}." }
  return edits

/-- The attempt completed from the challenge, and as it is written if it may be meant to stand alone. It is compiled
from `state`; `posed` is the state at the challenge's first target, which has the challenge's notation. -/
def readings (challenge : Posed) (supplied : Array Bool) (state posed : Command.State) (context : String)
    (attempt : Submitted) (skimmed : Array Entry) (hasHeader : Bool) : IO (Array Reading) := do
  let (repeated, own) := (skimmed.zip (repeatsContext state context attempt skimmed)).partition (·.2)
  let removals := repeated.map fun (entry, _) => { start := entry.start, stop := entry.stop : Edit }
  let entries := own.map (·.1)
  let found := matchKeys challenge entries (matchNames challenge state.scopes.head!.currNamespace entries)
  let mut missing : Array (Nat × Entry) := #[]
  let mut before := 0
  let mut restates := false
  for position in [0:challenge.entries.size] do
    let entry := challenge.entries[position]!
    if let some index := found.restated[position]? then
      before := max before (index + 1)
      restates := restates || !isSetting entry && !challenge.isTarget entry
    else if supplied[position]! then
      missing := missing.push (before, entry)
      -- It may be there in other words.
      restates := restates || entry.declarations.isEmpty && entries.any (·.keyword == entry.keyword)
  let edits := insertions challenge state attempt entries found missing
  let merged : Reading := { pieces := edited attempt (removals ++ edits) }
  let lacksDefinition := missing.any fun (_, entry) => entry.declarations.any fun named =>
    attempt.mentions named.name && !entries.any (·.declarations.any (lastPart ·.name.toName == lastPart named.name.toName))
  let standsAlone := hasHeader || restates || missing.any (·.2.keyword == "include") ||
    entries.any (["open", "variable"].contains ·.keyword)
  if edits.isEmpty || !found.namedRight || !standsAlone then return #[merged]
  -- An error inside a proof would only come again, unless what was inserted can change how that proof runs.
  let inert := missing.all fun (_, entry) => isSetting entry && !["variable", "include", "omit"].contains entry.keyword
  let opens := missing.isEmpty || missing.any (["open", "namespace"].contains ·.2.keyword)
  let ambiguous ← pure opens <&&> attempt.tokens.anyM fun token => return (← meanings posed token.name) > 1
  let mends : Setback → Bool
    | .elaborate offset => !lacksDefinition && (!inert || ambiguous) || !entries.any fun entry =>
      entry.declarations.any fun named => ["theorem", "lemma"].contains named.keyword && named.valueAt ≤ offset && offset < named.stop
    | _ => true
  return #[merged, { pieces := edited attempt removals, mends }]

end Worker.Merge
