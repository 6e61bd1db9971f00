//! What the chat model is asked.

use anyhow::{Result, ensure};

/// Questions a class.
pub const QUESTIONS: usize = 5;

const FORM: &str = "Answer in one plain English sentence of at most 20 words, without special characters.";

/// How the questions speak of one class and of all of them.
pub struct Phrases {
    /// With `{}` for the class name.
    instance: String,
    category: String,
}

/// The two messages of one chat.
pub struct Question {
    pub system: String,
    pub user: String,
}

impl Phrases {
    /// The phrases for the dataset of this name, with the user's own in their place where given.
    pub fn new(dataset: &str, instance: Option<String>, category: Option<String>) -> Result<Self> {
        let (usual_instance, usual_category) = usual_phrases(dataset);
        let instance = instance.unwrap_or_else(|| usual_instance.into());
        ensure!(instance.contains("{}"), "--instance {instance:?} needs {{}} where the class name goes");
        Ok(Self { instance, category: category.unwrap_or_else(|| usual_category.into()) })
    }

    pub fn questions(&self, class: &str) -> [Question; QUESTIONS] {
        let (instance, category) = (self.instance.replace("{}", class), &self.category);
        let system = format!(
            "You know which visible details tell images apart. A classifier has to sort pictures into {category}, \
             so think of the classes that look alike before you describe one."
        );
        [
            format!("Describe the appearance of {instance}, as one of many {category}."),
            format!("Which features give {instance} away when it is seen beside other {category}?"),
            format!("Going by sight alone, how would you pick {instance} out from other {category}?"),
            format!("In what way does {instance} look unlike other {category}?"),
            format!("Of all {category}, which visible detail belongs to {instance} alone?"),
        ]
        .map(|question| Question { system: system.clone(), user: format!("{question} {FORM}") })
    }
}

impl Question {
    /// For asking again: at a low temperature, the same words tend to get the same reply.
    pub fn insisting(&self) -> Self {
        Self { system: self.system.clone(), user: format!("{} Keep it short, and write nothing else.", self.user) }
    }
}

/// The benchmarks' instance and category phrases are those of MSGCoOp's generator.
fn usual_phrases(dataset: &str) -> (&'static str, &'static str) {
    match dataset {
        "oxford_pets" => ("a pet {}", "types of pets"),
        "dtd" => ("a {} texture", "types of texture"),
        "eurosat" => ("{}", "types of land in a centered satellite photo"),
        "fgvc_aircraft" => ("a {} aircraft", "types of aircraft"),
        "food101" => ("{}", "types of food"),
        "oxford_flowers" => ("a flower {}", "types of flowers"),
        "stanford_cars" => ("a {} car", "types of car"),
        "sun397" => ("a {} scene", "types of scenes"),
        "ucf101" => ("a person doing {}", "types of action"),
        "demo" => ("a {}", "types of clothing"),
        _ => ("{}", "objects"),
    }
}
