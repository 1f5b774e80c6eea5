//! Builds the stand-in and prints its folder, for scripts.

fn main() -> std::io::Result<()> {
    println!("{}", standin::build()?.display());
    Ok(())
}
