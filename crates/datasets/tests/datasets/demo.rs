use std::collections::HashSet;

use datasets::{Dataset, Role, Sample};

#[test]
fn the_demo_has_400_distinct_images_in_ten_even_classes() {
    let demo = Dataset::open("demo", None, Role::TrainAndTest).unwrap();
    assert_eq!((demo.classes.len(), demo.classes[0].as_str(), demo.classes[9].as_str()), (10, "t-shirt", "ankle boot"));
    for (part, per_class) in [(&demo.train, 16), (&demo.val, 4), (&demo.test, 20)] {
        assert!((0..10).all(|label| part.iter().filter(|sample| sample.label == label).count() == per_class));
    }
    let all = [demo.train, demo.val, demo.test].concat();
    assert_eq!(all.iter().map(|sample| sample.image.name()).collect::<HashSet<_>>().len(), 400);
    assert_eq!(all.iter().map(|sample| sample.image.decode().unwrap()).collect::<HashSet<_>>().len(), 400);
}

#[test]
fn the_first_ankle_boots_are_the_first_images_of_fashion_mnist() {
    let demo = Dataset::open("demo", None, Role::Source).unwrap();
    let brightness = |part: &[Sample]| {
        let boot = part.iter().find(|sample| sample.label == 9).unwrap().image.decode().unwrap();
        boot.pixels().map(|pixel| u32::from(pixel[0])).sum::<u32>()
    };
    assert_eq!((brightness(&demo.train), brightness(&demo.test)), (76_247, 33_456));
}
