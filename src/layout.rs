//! Where aidd keeps things in a project. Each path starts at the project's folder.

pub const AIDD: &str = ".aidd";
pub const CONFIG: &str = ".aidd/config.toml";
pub const FEATURES: &str = ".aidd/features";
pub const SPEC: &str = ".aidd/app_spec.txt";
pub const TODOS: &str = ".aidd/todo.md";
/// What agents leave for later ones.
pub const NOTES: &str = ".aidd/notes.md";
pub const STRUCTURE: &str = ".aidd/project_structure.md";
/// The user's rules for every prompt. The first that holds any counts.
pub const PROJECT_RULES: [&str; 2] = [".aidd/project.md", ".aidd/project.txt"];
pub const SKILLS: &str = ".aidd/skills";

/// Transcripts. The folder keeps itself out of git.
pub const ITERATIONS: &str = ".aidd/iterations";
pub const CONVERSATIONS: &str = ".aidd/iterations/conversations";

/// The spec that the backlog was planned from.
pub const PLAN_RECORD: &str = ".aidd/plan.json";
/// What a fresh clone needs to take up unfinished work.
pub const UNFINISHED: &str = ".aidd/unfinished.json";
/// The originals that migration has read.
pub const IMPORTED: &str = ".aidd/imported.json";
/// The state of each feature at the last `--sync`.
pub const SYNCED: &str = ".aidd/synced.json";
