//! The automatic scheduler's plans. Each is printed for a large launch, pasted into the file, and
//! run on a small one.

use crate::workspace::{Ran, Workspace, assert_has};

const KERNELS: &str = include_str!("automatic.lg");

/// A kernel, with parts of its schedule on a GPU and on a CPU.
const PLANS: [(&str, &[&str], &[&str]); 42] = [
    (
        "blur",
        &["bind y_thread to thread.y", "unroll y_own"],
        &["bind x to lanes", "bind y to cores"],
    ),
    (
        "periodic",
        &["bind x_thread to thread.x"],
        &["bind x to lanes"],
    ),
    (
        "permute",
        &["stage a at j_block in shared pad 1", "bind i to block.z"],
        &["stage a at j_tile"],
    ),
    (
        "histogram",
        &["by atomic", "assume bins <= 1024", "stage count"],
        &["assume bins <= 1024", "stage count"],
    ),
    (
        "scatter",
        &["reduce k by atomic", "unroll k_own"],
        &["reduce k by atomic", "to cores"],
    ),
    (
        "short_rows",
        &["split j by 8 ", "bind i_team to thread.y"],
        &["to cores"],
    ),
    (
        "row_totals",
        &["reduce j by scan", "bind j_thread to thread.x"],
        &["bind i to cores"],
    ),
    (
        "recurrence",
        &[
            "stage x at j_tile",
            "stage y at j_tile",
            "`j` (line 49) stays sequential",
        ],
        &["bind i to cores"],
    ),
    (
        "columns",
        &["split i count", "bind i_block to block.x"],
        &["split i count", "bind j to lanes"],
    ),
    (
        "many_columns",
        &["reorder j, i", "bind i_thread to thread.y"],
        &["reorder j, i", "to lanes"],
    ),
    (
        "few_rows",
        &["bind k to block.z", "by tree"],
        &["`k` (line 67) stays sequential", "by tree"],
    ),
    ("product", &["contract i, j, k"], &["contract i, j, k"]),
    (
        "chain",
        &["merge i@1, i@2", "bind i_block2 to block.x"],
        &["merge i@1, i@2"],
    ),
    ("triangle", &["bind i to block.y"], &["bind i to cores"]),
    (
        "ring",
        &["bind i@1 to thread.x", "bind i@2 to thread.x"],
        &["bind i@1 to lanes", "`t` (line 96) stays sequential"],
    ),
    ("wide_product", &["contract i, j, k"], &["contract i, j, k"]),
    (
        "gram",
        &["reduce s by tree", " parts "],
        &["reduce s by tree", " parts "],
    ),
    (
        "there_and_back",
        &["reduce i by atomic"],
        &["assume n <= 32768", "stage y at i_piece", "to lanes"],
    ),
    (
        "pairs",
        &["distribute i", "by tree"],
        &["stage f at i_piece"],
    ),
    (
        "peak",
        &["decouple top at i_group", "by tree"],
        &["decouple top at i_group", "to lanes"],
    ),
    (
        "row_peaks",
        &["decouple top at j", "reduce j by tree"],
        &["decouple top at j", "bind j to lanes"],
    ),
    (
        "hottest",
        &["decouple top at i ", "j_again"],
        &["decouple top at i ", "bind j to lanes"],
    ),
    (
        "offsets",
        &["decouple y at i", "by scan"],
        &["decouple y at i", "by scan"],
    ),
    (
        "survivors",
        &["decouple kept at i", "by scan"],
        &["decouple kept at i", "by scan"],
    ),
    (
        "work_arrays",
        &["private w", "private t", "i_batch", "to block.x"],
        &["private w", "private t", "to cores"],
    ),
    (
        "alignments",
        &["skew p + q", "to thread.x"],
        &["bind i to cores"],
    ),
    (
        "lattice",
        &["snapshot value at k", "to thread.x"],
        &["to cores"],
    ),
    ("tables", &["split i by 2 "], &["bind i to cores"]),
    (
        "scaled_product",
        &["distribute", "contract "],
        &["distribute", "contract "],
    ),
    ("self_product", &["contract "], &["contract "]),
    ("long_memory", &["i_batch", "by tree"], &["by tree"]),
    (
        "eliminate",
        &["split k by 32", "contract "],
        &["split k by 64", "contract "],
    ),
    (
        "rolling_rows",
        &[
            "merge j@1, c@1",
            "skew 5 * i_strip",
            "bind i_row to thread.x",
        ],
        &[],
    ),
    ("multipliers", &["expand f ", "contract "], &["contract "]),
    (
        "fluxes",
        &["decouple left", "decouple before", "to thread.x"],
        &["to cores"],
    ),
    (
        "smooth_in_place",
        &["decouple left", "snapshot x"],
        &["stays sequential"],
    ),
    (
        "searches",
        &["decouple bad", "decouple first_rank", "decouple last_rank"],
        &["decouple bad", "left by `break`", "decouple last_rank"],
    ),
    ("cosines", &["contract "], &["contract "]),
    (
        "levels",
        &["version u at i"],
        &["version u at i", "to cores"],
    ),
    ("polynomials", &["skew i + j"], &["skew i + j"]),
    ("slices", &["private work"], &["private work"]),
    ("nearest", &["decouple best at j_group"], &["to cores"]),
];

/// Runs `show` with estimated registers. NVRTC takes many seconds over the finalists of a tiled
/// product, and what is chosen would depend on its version.
fn show_without_nvrtc(workspace: &Workspace, words: &str) -> String {
    let mut command = workspace.command(words);
    if words.contains("--on sim") {
        command
            .env_clear()
            .env("LOOPGLASS_CACHE", workspace.path("cache"));
    }
    let ran = Ran::of(&mut command);
    assert_eq!(ran.status, 0, "{words}\n{}", ran.err);
    ran.out
}

fn check(device: &str) {
    let mut source = KERNELS.to_owned();
    for (kernel, on_gpu, on_cpu) in PLANS {
        let show =
            format!("show k.lg --kernel {kernel} --case large --stage schedule --on {device}");
        let schedule = show_without_nvrtc(&Workspace::new(KERNELS), &show);
        assert_has(&schedule, if device == "sim" { on_gpu } else { on_cpu });
        assert!(!schedule.contains("given up"), "{schedule}");
        source += &schedule.replacen("schedule auto", "schedule pasted", 1);
    }
    let workspace = Workspace::new(&source);
    for (kernel, ..) in PLANS {
        workspace.output(&format!(
            "run k.lg --kernel {kernel} --case small --schedule pasted --on {device} --verify"
        ));
    }
}

#[test]
fn each_plan_for_a_gpu_is_taken_and_right() {
    check("sim");
}

#[test]
fn each_plan_for_a_cpu_is_taken_and_right() {
    check("cpu");
}

/// Sweeps that each need a `let` from outside and one from inside, with one exit among them and one
/// loop that has the name of the loop around it.
fn many_sweeps(around: &str) -> String {
    let sweep = |k: usize| {
        let (new, old) = [("a", "b"), ("b", "a")][k % 2];
        let exit = if k == 9 {
            "if left <= 1 { break }\nshift(a)"
        } else {
            ""
        };
        format!(
            "let by{k} = left + {k}\nfor i in first..n - 1 {{ {new}[i] = {old}[i - 1] + by{k} * {old}[i + 1] }}\n{exit}\n"
        )
    };
    let sweeps: String = (0..20).map(sweep).collect();
    format!(
        "kernel shift(inout a: i64[n]) {{ for t in 0..n {{ a[t] += t }} }}
         kernel sweeps(inout a: i64[n], inout b: i64[n], steps: i64) {{
             let first = min(2, n) + 1
             var done = 0
             {around} {{ let left = steps - done; done += 1\n {sweeps} }}
             for i in 0..n {{ b[i] -= a[i] }}
         }}\n"
    )
}

#[test]
fn many_nests_in_a_sequential_loop_are_all_scheduled() {
    for (around, device) in [
        ("for t in 0..steps", "sim"),
        ("while done < steps", "sim"),
        ("for t in 0..steps", "cpu"),
    ] {
        let source = many_sweeps(around);
        let words = format!("k.lg --kernel sweeps n=300 steps=3 --on {device}");
        let schedule = Workspace::new(&source).output(&format!("show {words} --stage schedule"));
        let bound = schedule
            .matches(if device == "sim" {
                "to thread.x"
            } else {
                "to lanes"
            })
            .count();
        assert!(bound >= 21 && !schedule.contains("given up"), "{schedule}");
        let pasted =
            Workspace::new(&(source + &schedule.replacen("schedule auto", "schedule pasted", 1)));
        pasted.output(&format!("run {words} --schedule pasted --verify"));
    }
}

#[test]
fn small_launches_share_one_schedule() {
    let workspace = Workspace::new(KERNELS);
    let schedule = |sizes: &str| {
        workspace.output(&format!(
            "show k.lg --kernel columns --stage schedule --on sim {sizes}"
        ))
    };
    assert_eq!(schedule("n=3 d=1000"), schedule("n=100 d=10"));
    assert_ne!(schedule("n=3 d=1000"), schedule("n=10000000 d=10"));
}

#[test]
fn light_iterations_with_a_large_local_do_not_all_get_scratch_at_once() {
    let source = "kernel k(x: f32[n], out y: f32[n]) {
        var w: f32[16000]
        for i in 0..n { w[i % 16000] = x[i]; y[i] = w[i % 16000] }
    }";
    assert_has(
        &Workspace::new(source).output("show k.lg n=500000 --stage schedule --on sim"),
        &["private w", "i_batch"],
    );
}

#[test]
fn cores_never_fight_over_all_of_an_array() {
    let schedule = Workspace::new(KERNELS)
        .output("show k.lg --kernel there_and_back --case small --stage schedule --on cpu");
    assert_has(
        &schedule,
        &[
            "every iteration adds to the same elements of `y`",
            "to lanes",
        ],
    );
    assert!(!schedule.contains("atomic"), "{schedule}");
}

#[test]
fn a_size_past_what_a_schedule_assumes_is_refused() {
    let schedule = "schedule few for histogram on cpu { assume bins <= 8 }";
    let workspace = Workspace::new(&format!("{KERNELS}{schedule}"));
    workspace.output("run k.lg --kernel histogram n=20 bins=8 --on cpu");
    workspace.fails(
        "run k.lg --kernel histogram n=20 bins=9 --on cpu",
        2,
        &["bins <= 8"],
    );
}

#[test]
fn flat_indices_are_parallel_before_the_sizes_are_known() {
    let source = "kernel flat(a: i32[n, m], shift: i64, out y: i32[k]) {
        for i in 0..n, j in 0..m { let at = i * m + j; y[at + shift] = a[i, j] }
    }";
    let workspace = Workspace::new(source);
    assert_has(
        &workspace.output("show k.lg --stage schedule --on sim"),
        &["collapse i, j", "to thread.x"],
    );
    assert_has(
        &workspace.output("show k.lg --stage listing --on sim"),
        &["stays below 2^57"],
    );
}

#[test]
fn a_long_search_keeps_few_notes() {
    let workspace = Workspace::new(
        "kernel search(trials: i64, out best: f64, out at: i64) {
            best = inf
            for i in 0..trials {
                let e = sum((random(i, d) - 0.5) ** 2 for d in 0..64)
                if e < best { best = e; at = i }
            }
        }",
    );
    for device in ["cpu", "sim"] {
        let schedule = workspace.output(&format!(
            "show k.lg trials=4000000000 --stage schedule --on {device}"
        ));
        assert_has(
            &schedule,
            &["split i by 4096 into i_group", "decouple best at i_group"],
        );
    }
}

#[test]
fn gcc_is_not_made_to_vectorise_a_long_stride() {
    let code = |row: u32| {
        let kernel = format!(
            "kernel ends(x: f32[n, {row}], out y: f32[n]) {{ for i in 0..n {{ y[i] = x[i, 0] + x[i, 3] }} }}"
        );
        Workspace::new(&kernel).output("show k.lg n=300 --stage c --on cpu")
    };
    assert!(code(4).contains("omp simd"));
    assert!(!code(4096).contains("omp simd"));
}

/// The schedule that `show` prints, less its comments.
fn steps(workspace: &Workspace, words: &str) -> Vec<String> {
    let printed = show_without_nvrtc(
        workspace,
        &format!("show k.lg --stage schedule --schedule auto {words}"),
    );
    let code = printed
        .lines()
        .map(|line| line.split('#').next().unwrap().trim());
    code.filter(|line| !line.is_empty())
        .map(str::to_owned)
        .collect()
}

#[test]
fn a_setting_at_its_printed_value_changes_nothing_and_at_another_only_its_own_nest() {
    let workspace = Workspace::new(
        "kernel two(x: f32[n], a: f64[m, n], out y: f32[n], out totals: f64[m]) {
            for i in 0..n { y[i] = 2 * x[i] }
            for r in 0..m { totals[r] = sum(a[r, c] for c in 0..n) }
        }",
    );
    for sizes in [
        "n=5000000 m=20 --on sim",
        "n=300 m=100000 --on sim",
        "n=40 m=3 --on sim",
        "n=5000000 m=20 --on cpu",
    ] {
        let printed =
            show_without_nvrtc(&workspace, &format!("show k.lg --stage schedule {sizes}"));
        let setting = |line: &str| {
            let (name, rest) = line.trim().strip_prefix("# ")?.split_once(" = ")?;
            let value = rest.split(|c: char| !c.is_ascii_digit()).next()?;
            Some(format!("{name}={value}"))
        };
        let settings: Vec<String> = printed.lines().filter_map(setting).collect();
        assert!(
            settings.iter().any(|own| own.starts_with("PLAN_2=")),
            "{printed}"
        );
        let unset = steps(&workspace, sizes);
        for words in settings.iter().chain([&settings.join(" ")]) {
            assert_eq!(
                steps(&workspace, &format!("{words} {sizes}")),
                unset,
                "{words} {sizes}"
            );
        }
    }
    let sizes = "n=300 m=100000 --on sim";
    let [unset, set] =
        ["", "THREADS=96"].map(|words| steps(&workspace, &format!("{words} {sizes}")));
    let second_nest = |steps: &[String]| {
        let first = steps
            .iter()
            .position(|step| step.contains(" r ") || step.contains(" c "));
        steps[first.unwrap()..].to_vec()
    };
    assert_ne!(set, unset);
    assert_eq!(second_nest(&set), second_nest(&unset));
}

#[test]
fn a_product_is_tiled_for_a_gpu_with_little_shared_memory() {
    let schedule = steps(
        &Workspace::of_example("matmul.lg"),
        "--case full T=f64 --on sim --arch sm_75",
    );
    let is_plain_tiles = |step: &String| step.starts_with("contract") && !step.contains("tensor");
    assert!(schedule.iter().any(is_plain_tiles), "{schedule:#?}");
}

#[test]
fn a_banded_solve_gets_a_window_and_shares_its_matrix() {
    let workspace = Workspace::new(include_str!("../../../../examples/banded.lg"));
    let show = "show k.lg --kernel forward --case full --schedule auto --stage schedule --on sim";
    assert_has(
        &show_without_nvrtc(&workspace, show),
        &["window b at c@1", "stage L at c_group in shared"],
    );
}
