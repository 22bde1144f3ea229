//! The functions of C and OpenCL that Loopy's kernels call.

/// Those that our language has too, and the other names that the imported source may need.
const SAME: &str = "abs min max sqrt rsqrt exp log sin cos tan tanh atan2 erf pow floor ceil fma isnan popcount clz";
const OTHERS: &str = "round sum prod any all inf nan pi promote";

const RENAMED: [(&str, &str); 5] =
    [("fabs", "abs"), ("rint", "round"), ("mad", "fma"), ("pown", "pow"), ("powr", "pow")];

/// Each with the helpers that it needs, which come before it.
const DEFINED: [(&str, &str, &[&str]); 23] = [
    ("fmin", "(a, b) = if isnan(a) { b } else if isnan(b) { a } else { min(a, b) }", &[]),
    ("fmax", "(a, b) = if isnan(a) { b } else if isnan(b) { a } else { max(a, b) }", &[]),
    ("clamp", "(x, low, high) = min(max(x, low), high)", &[]),
    ("isinf", "(x) = abs(x) == inf", &[]),
    ("isfinite", "(x) = abs(x) < inf", &[]),
    ("trunc", "(x) = if x < 0 { ceil(x) } else { floor(x) }", &[]),
    ("round", "(x) = if abs(x - trunc(x)) == 0.5 { trunc(x + x - trunc(x)) } else { round(x) }", &["trunc"]),
    ("copysign", "(x, y) = if y < 0 or 1.0 / y < 0 { -abs(x) } else { abs(x) }", &[]),
    ("fmod", "(x, y) = copysign(abs(x) % abs(y), x)", &["copysign"]),
    ("hypot", "(x, y) = sqrt(x * x + y * y)", &[]),
    ("cbrt", "(x) = copysign(pow(abs(x), 1 / 3), x)", &["copysign"]),
    ("exp2", "(x) = pow(2.0, x)", &[]),
    ("exp10", "(x) = pow(10.0, x)", &[]),
    ("log2", "(x) = log(x) / log(2.0)", &[]),
    ("log10", "(x) = log(x) / log(10.0)", &[]),
    ("log1p", "(x) = if 1 + x == 1 or x == inf { x } else { log(1 + x) * (x / (1 + x - 1)) }", &[]),
    ("expm1", "(x) = if abs(x) < 1 { tanh(0.5 * x) * (exp(x) + 1) } else { exp(x) - 1 }", &[]),
    ("atan", "(x) = atan2(x, 1.0)", &[]),
    ("asin", "(x) = atan2(x, sqrt((1 - x) * (1 + x)))", &[]),
    ("acos", "(x) = atan2(sqrt((1 - x) * (1 + x)), x)", &[]),
    ("cosh", "(x) = 0.5 * (exp(x) + exp(-x))", &[]),
    ("sinh", "(x) = tanh(x) * cosh(x)", &["cosh"]),
    ("atanh", "(x) = 0.5 * log1p(2 * x / (1 - x))", &["log1p"]),
];

pub fn is_built_in(name: &str) -> bool {
    SAME.split(' ').chain(OTHERS.split(' ')).chain(DEFINED.iter().map(|own| own.0)).any(|own| own == name)
}

/// Our name for a function. The `fn` lines that it needs are added to `lines`.
pub fn provide(name: &str, lines: &mut Vec<String>) -> Option<&'static str> {
    let Some(&(name, definition, needs)) = DEFINED.iter().find(|own| own.0 == name) else {
        return SAME.split(' ').find(|own| *own == name).or(RENAMED.iter().find(|own| own.0 == name).map(|own| own.1));
    };
    for helper in needs {
        provide(helper, lines);
    }
    // C rounds a tie away from zero, and we to even.
    let name = if name == "round" { "round_away" } else { name };
    let line = format!("fn {name}{definition}");
    if !lines.contains(&line) {
        lines.push(line);
    }
    Some(name)
}
