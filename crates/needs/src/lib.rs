//! `#[needs(pytorch)]` above a `#[test]` makes it `#[ignore]` on a machine with no PyTorch.
//!
//! A test cannot say as it runs that it was skipped: if it returns early, it counts as passed. So
//! `build.rs` looks at the machine before the tests are compiled.
//!
//! | need | is |
//! |---|---|
//! | `pytorch` | the Python of `grader setup pytorch` |
//! | `standin` | Linux and g++, to build the CUDA stand-in |
//! | `chromium` | Chromium or Chrome on the `PATH` |
//! | any other name | that package, in the same Python as `pytorch` |
//!
//! With `TEST_REQUIRE_ALL` set, as in CI, no test is ignored, and one that lacks something fails.

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn needs(need: TokenStream, test: TokenStream) -> TokenStream {
    let need = need.to_string();
    if env!("REQUIRES_ALL") == "true" || env!("PRESENT").split(',').any(|it| it == need) {
        return test;
    }
    let reason = match need.as_str() {
        "pytorch" => "needs PyTorch: run `cargo run -p grader -- setup pytorch`".to_owned(),
        "standin" => "needs Linux and g++".to_owned(),
        "chromium" => "needs Chromium".to_owned(),
        package => format!("needs PyTorch and {package}: see pytorch/test_scripts/libraries"),
    };
    let ignore: TokenStream =
        format!("#[ignore = {reason:?}]").parse().expect("it is an attribute");
    ignore.into_iter().chain(test).collect()
}
