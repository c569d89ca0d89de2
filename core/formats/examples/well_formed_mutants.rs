//! Writes mutants of a document, for scripts/bench to check with other parsers: DOCUMENT FOLDER COUNT

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, document, folder, count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("give DOCUMENT FOLDER COUNT".into());
    };
    for (number, mutant) in
        retake_formats::well_formed_mutants(&std::fs::read(document)?, 1).take(count.parse()?).enumerate()
    {
        std::fs::write(format!("{folder}/{number}"), mutant)?;
    }
    Ok(())
}
