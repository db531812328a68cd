// Drops boxes and balls, with a joint of each kind, in the Box2D physics engine.
#include <Box2D/Box2D.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// These are all that it needs of a C++ library.
void operator delete(void *memory) noexcept { free(memory); }
extern "C" void __cxa_pure_virtual() { abort(); }

template <typename Joint, typename... Places>
static void join(b2World &world, b2Body **bodies, Places... places) {
  Joint joint;
  joint.Initialize(bodies[0], bodies[1], places...);
  world.CreateJoint(&joint);
}

int main(int argc, char **argv) {
  const bool is_other = !strcmp(argv[argc - 1], "other");
  static b2World *world = new (malloc(sizeof(b2World))) b2World(b2Vec2(0, -10));
  b2BodyDef place;
  const b2Vec2 corners[] = {{-20, 2}, {-4, 0}, {4, 0}, {20, 2}};
  b2ChainShape ground;
  ground.CreateChain(corners, 4);
  world->CreateBody(&place)->CreateFixture(&ground, 0);
  b2PolygonShape box;
  box.SetAsBox(0.5f, 0.5f);
  b2CircleShape ball;
  ball.m_radius = 0.5f;
  b2Body *bodies[6];
  for (int i = 0; i < 6; i++) {
    place.type = b2_dynamicBody;
    place.position.Set(is_other ? 0.1f * i : 1.1f * (i % 3), 0.55f + (is_other ? i : i / 3));
    bodies[i] = world->CreateBody(&place);
    bodies[i]->CreateFixture((i + is_other) % 2 ? (b2Shape *)&box : &ball, 1);
  }
  join<b2RevoluteJointDef>(*world, bodies, b2Vec2(0.5f, 1));
  join<b2DistanceJointDef>(*world, bodies + 1, b2Vec2(1, 1), b2Vec2(2, 1));
  join<b2PrismaticJointDef>(*world, bodies + 3, b2Vec2(1, 2), b2Vec2(1, 0));
  join<b2WeldJointDef>(*world, bodies + 4, b2Vec2(2, 2));
  for (int step = 0; step < 6; step++)
    world->Step(1 / 30.f, 4, 2);
  for (b2Body *body : bodies)
    printf("%d %d\n", int(body->GetPosition().x * 1000), int(body->GetPosition().y * 1000));
  world->DestroyBody(bodies[0]);
  puts("done");
}
